"""Spending on models: the ledger, its caps, and clones' allowances."""
