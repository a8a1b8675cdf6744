# Matérn across ν: divergence up to ν = 1, slow convergence up to ν = 2, and 1/√N beyond.
kernel: matern
vary: {nu: [1/2, 3/4, 1, 5/4, 3/2, 2, 3, 5]}
N: {from: 10, to: 1e6, per_decade: 2}
realizations: 2000
estimator: grid
