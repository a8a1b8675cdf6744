# A first try: a few seconds, with the true supremum.
N: {from: 10, to: 1e4, per_decade: 2}
realizations: 300
studies:
  - kernel: gaussian
  - kernel: relu
