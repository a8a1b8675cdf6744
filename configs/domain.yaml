# On a growing domain the phases align better, and Lip(θ_N) drifts toward √2·Lip(φ_k): t̂_N toward 0.414.
kernel: gaussian
N: {from: 10, to: 1000, per_decade: 2}
realizations: 300
budget: 3e8
vary:
  domain: [[-1, 1], [-10, 10], [-100, 100], [-10000, 10000], all]
