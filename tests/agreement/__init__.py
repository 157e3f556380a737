"""The static verdict held against real builds, on seeded toolchain states. docs/agreement.md has the method."""
