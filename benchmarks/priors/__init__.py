"""Do priors save proposals? Simulated proposers, ordered by the product's own `evals.weaknesses.priors.order`."""
