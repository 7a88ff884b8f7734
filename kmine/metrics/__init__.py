"""Metrics as plain functions. `kmine.metrics.evaluators.Metric` makes each an `evaluate.Metric`."""
