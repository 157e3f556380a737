"""The history of targets, their baselines and acceptances, and their drift from each."""
