"""The static verdict held against real builds, on seeded toolchain states.

docs/reference/agreement.md has the method.
"""
