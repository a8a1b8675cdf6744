# With heavy tails the paper's grid misses part of the constant.
N: {from: 10, to: 1e5, per_decade: 2}
realizations: 1000
vary: {estimator: [grid, supremum]}
studies:
  - kernel: matern
    nu: 3/2
  - kernel: laplace
