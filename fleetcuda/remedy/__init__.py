"""Fixing: playbooks, plans, and rollouts that believe a fix only once it is proven, and otherwise undo it."""
