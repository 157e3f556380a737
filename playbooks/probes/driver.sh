# shellcheck shell=sh
# The driver.

:
