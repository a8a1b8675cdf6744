"""The Lipschitz constant of a finite map: on a grid, or as a bracket by branch and bound and ascent."""
