# With heavy tails or a short length scale, the paper's grid misses part of the constant.
N: {from: 10, to: 1e5, per_decade: 2}
realizations: 1000
vary: {estimator: [grid, supremum]}
studies:
  - kernel: matern
    nu: 3/2
  - kernel: matern
    nu: 5/2
    lengthscale: 0.02
  - kernel: laplace
