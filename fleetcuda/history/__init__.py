"""What targets were, what they should be, and how far they have moved from either."""
