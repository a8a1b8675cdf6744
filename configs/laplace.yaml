# Lip(φ_k) is infinite, and Lip(θ_N) grows like √N.
kernel: laplace
N: {from: 10, to: 1e6, per_decade: 3}
realizations: 3000
estimator: grid
