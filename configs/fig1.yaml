# Figure 1 of the paper, at full scale.
N: {from: 10, to: 1e6, per_decade: 3}
realizations: 3000
delta: 0.9
estimator: grid
studies:
  - kernel: gaussian
  - kernel: relu
  - kernel: matern
    nu: 2
