"""From studies to tasks, samples and quantiles; and the limit law that predicts them."""
