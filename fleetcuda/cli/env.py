def env() -> None:
    """Print the exports under which a source build works on a target."""
