# Paired sines and cosines have the same slope everywhere, so no supremum over x adds to their excess.
kernel: gaussian
N: {from: 10, to: 1e4, per_decade: 2}
realizations: 1000
vary: {features: [phase, paired]}
studies:
  - dim: 1
  - dim: 2
