"""What an image asks of the driver in NVIDIA_REQUIRE_CUDA, which the container toolkit checks before it starts one."""

import operator
import re
from collections.abc import Sequence

from fleetcuda.cuda.drivers import newest_cuda, numbers
from fleetcuda.facts import Gpu

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_CONSUMER_BRANDS = ("geforce", "titan")


def is_met(requirement: str, driver: str, gpus: Sequence[Gpu]) -> bool:
    """Blanks mean "or" and commas "and". A condition that cannot be judged counts as met."""
    alternatives = requirement.split() or [""]
    return any(all(_holds(each, driver, gpus) for each in alternative.split(",")) for alternative in alternatives)


def _holds(condition: str, driver: str, gpus: Sequence[Gpu]) -> bool:
    if brand := re.fullmatch(r"brand=(\w+)", condition):
        is_consumer = any(word in gpu.name.lower() for gpu in gpus for word in _CONSUMER_BRANDS)
        return brand[1].startswith(_CONSUMER_BRANDS) == is_consumer
    if not (match := re.fullmatch(r"(cuda|driver)([<>]=?|=)([\d.]+)", condition)):
        return True
    if (cuda := newest_cuda(driver)) is None:
        return True
    return bool(_COMPARISONS[match[2]](numbers(str(cuda) if match[1] == "cuda" else driver), numbers(match[3])))
