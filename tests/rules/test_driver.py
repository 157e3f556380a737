"""The driver's rules, on recorded output: containers beside their node, and states too many to build one by one."""

import pytest

from fleetcuda.facts import Facts, Gap
from fleetcuda.history.snapshot import Snapshot, differences
from fleetcuda.probe.parsers.driver import with_node
from fleetcuda.report.causes import group_by_cause
from fleetcuda.results import TargetResult
from fleetcuda.rules.driver.owner import Owner
from fleetcuda.rules.driver.steps import install_driver
from tests.support.nights import seen
from tests.support.recordings import recording, target

HEALTHY_CONTAINER = "container-without-optional-devices"
NODE = "node-with-container-configs"
AS_NODE = ("begin driver\n", "begin driver\nplace\tnode\n")
HEALTHY = "fabric-manager-with-nothing-to-do"
GPU_ROWS = "\ngpu\t"


def judged(facts, **keys):
    return TargetResult.judged(target(**keys), facts)


def on_node(container, node, number=200, **keys):
    return judged(with_node(container, number, node), container=number, **keys)


def verdict(result):
    return [f"{finding.severity} {finding.code}" for finding in result.findings]


def advice(result):
    return "\n".join(line for finding in result.findings for line in finding.remedy)


def smi_says(*records):
    return seen(HEALTHY, GPU_ROWS, "\nunused\t", "smi-status\t0", "\n".join(records))


@pytest.mark.parametrize(("number", "slot"), [(301, "dev0"), (302, "dev1"), (315, "dev0")])
def test_a_stale_major_is_an_error_whatever_snapshots_and_comments_allow(number, slot):
    result = on_node(seen(HEALTHY_CONTAINER), seen(NODE), number)
    assert verdict(result) == ["error container-cgroup-stale"]
    assert f"$ pct set {number} --{slot} /dev/nvidia-uvm,mode=0666\n$ pct reboot {number}" in advice(result)


@pytest.mark.parametrize("number", [311, 312, 313, 314, 331, 999])
def test_a_config_that_allows_the_device_is_not_stale(number):
    result = on_node(seen(HEALTHY_CONTAINER), seen(NODE), number)
    assert (result.findings, result.unchecked) == ((), ())


def test_rules_in_an_included_file_are_unknown():
    result = on_node(seen(HEALTHY_CONTAINER), seen(NODE), 321)
    assert result.findings == () and "includes another file" in result.unchecked[0]


def test_a_container_gets_only_its_own_config():
    facts = with_node(seen(HEALTHY_CONTAINER), 311, seen(NODE))
    assert [each.container for each in facts.driver_state.node.containers] == [311]


def without_devices(*edits):
    return seen(HEALTHY_CONTAINER, "\ndevice\t", "\nunused\t", "\nuvm-file\t", "\nunused\t", *edits)


@pytest.mark.parametrize(
    "node",
    ["driver-not-built-for-this-kernel", "blackwell-with-the-proprietary-module", "fabric-manager-stopped"],
)
def test_a_fault_of_the_node_is_one_cause_for_it_and_its_containers(node):
    node = seen(node, *AS_NODE)
    files_only = seen(HEALTHY_CONTAINER, "\tdevice\n", "\tfile\n")
    container = seen(HEALTHY_CONTAINER) if node.driver_state.loaded else files_only

    (cause,) = group_by_cause([judged(node), on_node(container, node)])

    assert (cause.names, cause.finding.remedy[0]) == (("gpu01", "gpu01/200"), "on the node, not in a container:")
    assert on_node(without_devices(), node).findings == (), "one that was given no GPU is not touched"


def test_the_next_kernel_is_the_nodes_business_alone():
    assert on_node(seen(HEALTHY_CONTAINER), seen("next-kernel-has-only-look-alikes")).findings == ()


@pytest.mark.parametrize(
    ("libraries", "expected", "step"),
    [
        ("570.148.08", "error driver-library-mismatch", "$ systemctl reboot"),
        ("570.148.06", "warning container-driver-mismatch", "x86_64-570.148.08.run"),
        ("550.54.15", "error container-driver-mismatch", "x86_64-570.148.08.run"),
    ],
)
def test_containers_of_a_node_that_awaits_a_reboot(libraries, expected, step):
    container = seen(HEALTHY_CONTAINER, ".so.590.48.01", f".so.{libraries}", "590.48.01", "570.148.06")
    result = on_node(container, seen("driver-upgraded-and-not-rebooted"))
    assert verdict(result) == [expected] and step in advice(result)


def test_old_libraries_do_not_matter_without_a_gpu():
    assert on_node(without_devices(".so.590.48.01", ".so.550.54.15"), seen(NODE), 331).findings == ()


def test_a_container_without_libcuda_is_at_fault_only_with_torch():
    lacking = ("\nlibrary\t", "\nunused\t")
    with_torch = seen("driver-above-the-floor", "535.104.05", "590.48.01", *lacking)
    assert verdict(on_node(with_torch, seen(NODE))) == ["error container-driver-mismatch"]
    assert on_node(seen(HEALTHY_CONTAINER, *lacking), seen(NODE)).findings == ()


@pytest.mark.parametrize(
    ("edit", "severity", "evidence"),
    [
        (("device\t/dev/nvidia-uvm\tdevice\n", ""), "error", "/dev/nvidia-uvm is absent"),
        (("nvidiactl\tdevice", "nvidiactl\tfile"), "error", "/dev/nvidiactl is a plain file, not a device"),
        (("uvm-file\t1ff", "uvm-file\t1fd"), "error", "/dev/nvidia-uvm has major 509, but the kernel gives"),
        (("nvidia1\tdevice", "nvidia1\tfile"), "warning", "/dev/nvidia1 is a plain file"),
    ],
)
def test_device_files(edit, severity, evidence):
    result = on_node(seen(HEALTHY_CONTAINER, *edit), seen(NODE), 331)
    assert verdict(result) == [f"{severity} container-device-missing"]
    assert result.findings[0].evidence[0].startswith(evidence) and "$ pct set 331 --dev0 /dev/nvidia" in advice(result)


def test_a_config_shows_that_a_gpu_was_meant():
    assert verdict(on_node(without_devices(), seen(NODE), 311)) == ["error container-device-missing"]


def test_only_the_inventory_counts_a_containers_gpus():
    one = seen(HEALTHY_CONTAINER, "device\t/dev/nvidia1\tdevice\n", "", "gpu\t1,", "unused\t")
    assert [verdict(on_node(one, seen(NODE), gpus=gpus)) for gpus in (None, 1, 2)] == [[], [], ["error gpu-missing"]]


def test_a_node_that_cannot_be_examined_silences_the_rules_and_moves_nothing():
    lost = Facts(gaps=(Gap(section="driver", reason="timed out"),))
    whole, partial = (on_node(seen(HEALTHY_CONTAINER), node, 301) for node in (seen(NODE), lost))

    assert (partial.findings, partial.status, partial.reason) == ((), "incomplete", "node: timed out")
    known = Snapshot.of(whole).updated(Snapshot.of(partial))
    assert differences(Snapshot.of(whole), known) == differences(known, Snapshot.of(whole)) == []


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (["smi-hung\t15"], ["error gpu-unresponsive"]),
        (["smi-hung\t2"], ["warning gpu-unresponsive"]),
        (["smi-stuck\t4242"], ["error gpu-unresponsive"]),
        (["smi-status\t15", "smi-failed\t"], ["error gpu-unresponsive"]),
        (
            [
                "gpu\tUnable to determine the device handle for GPU1: 0000:11:00.0: Unknown Error",
                "gpu\t0, 590.48.01, 81559, 0x233010DE, 9.0, NVIDIA H100, 0",
            ],
            ["error gpu-unresponsive"],
        ),
        (["smi-status\t6", "smi-failed\tNo devices were found"], ["error gpu-missing"]),
        (["smi-failed\tFailed to initialize NVML: Driver/library version mismatch"], ["error driver-library-mismatch"]),
        (["smi-status\t255", "smi-failed\tFailed to initialize NVML: Unknown Error"], []),
        (["smi-status\t4", "smi-failed\tFailed to initialize NVML: Insufficient Permissions"], []),
    ],
)
def test_what_nvidia_smi_says(records, expected):
    assert verdict(judged(smi_says(*records), gpus=2)) == expected


def test_a_hang_that_becomes_a_stuck_process_is_no_news():
    hung, stuck = (judged(smi_says(record)).findings[0] for record in ("smi-hung\t15", "smi-stuck\t4242"))
    assert hung.message == stuck.message


def test_a_reboot_is_advised_only_where_it_helps():
    names = ["driver-upgraded-and-not-rebooted", "driver-libraries-upgraded-alone", "driver-libraries-in-lib64-on-rhel"]
    assert ["reboot" in advice(judged(seen(name))) for name in names] == [True, False, False]


def test_a_cuda_from_after_the_tables_is_unknown():
    result = judged(seen("driver-above-the-floor", "12.8", "14.0"))
    assert "driver-too-old" not in str(verdict(result))
    assert "the driver that CUDA 14.0 needs is not known" in result.unchecked


@pytest.mark.parametrize(("folder", "too_old"), [("/usr/local/cuda/compat", False), ("/usr/local/cuda-9/compat", True)])
def test_compat_on_a_workloads_library_path(folder, too_old):
    compat = (
        "begin loader\nentry\t/usr/local/cuda-9/compat\t\nentry\t/usr/local/cuda/compat\t/usr/local/cuda-12.1/compat\n"
        "library\t/usr/local/cuda-12.1/compat\tlibcuda.so.1\t/usr/local/cuda-12.1/compat/libcuda.so.530.30.02\n"
    )
    variable = f"var\tlogin\troot\tLD_LIBRARY_PATH\t{folder}\nlogin\troot"
    result = judged(seen("driver-below-the-floor", "begin loader\n", compat, "\nlogin\troot", f"\n{variable}"))
    assert ("error driver-too-old" in verdict(result)) == too_old


@pytest.mark.parametrize(
    ("boot", "kernel"),
    [
        (["GRUB_DEFAULT\t0"], "6.17.2-1-pve"),
        (["GRUB_DEFAULT\tsaved", "saved_entry\t0123abcd-6.17.2-1-pve"], "6.17.2-1-pve"),
        (["GRUB_DEFAULT\t0", "saved_entry\t0123abcd-6.8.12-9-pve"], "6.17.2-1-pve"),
        (["GRUB_DEFAULT\tsaved", "saved_entry\t0123abcd-6.8.12-9-pve"], None),
        (['GRUB_DEFAULT\t"Advanced options>with Linux 6.8.12-9-pve"'], None),
        (['GRUB_DEFAULT\t"1>2"'], "unknown"),
    ],
)
def test_which_kernel_is_next(boot, kernel):
    result = judged(seen("next-kernel-is-pinned", "pin\t6.8.12-9-pve", "\nboot\t".join(boot)))
    assert next((each.subject for each in result.findings), "unknown" if result.unchecked else None) == kernel


def test_rhel_on_arm():
    facts = seen(
        "next-kernel-has-only-look-alikes",
        *("6.8.12-9-pve", "5.14.0-427.el9.aarch64", "6.8.12-10-pve", "5.14.0-427.5.1.el9_4.aarch64"),
        *("updates/dkms/nvidia.ko", "extra/nvidia.ko.xz", "ID\tdebian", "ID\trhel"),
        *("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "x86_64", "aarch64"),
    )
    assert advice(judged(facts)).startswith("$ dnf install kernel-devel-5.14.0-427.5.1.el9_4.aarch64\n")


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("0x1d01\t0x030000\t", "warning kernel-module-flavour"),
        ("0x1bb3\t0x030200\tnvidia", "error kernel-module-flavour"),
        ("0x2684\t0x030000\tnouveau", "warning gpu-missing"),
        ("0x2684\t0x030000\t", "error gpu-missing"),
    ],
)
def test_a_third_card_that_does_not_work(card, expected):
    assert verdict(judged(seen(HEALTHY, "begin driver\n", f"begin driver\npci\t0000:21:00.0\t{card}\n"))) == [expected]


def test_gpus_that_a_scheduler_may_hide_from_a_user_are_no_error():
    assert verdict(judged(seen("gpu-on-the-bus-and-not-started", "\nuser\troot", "\nuser\tann"))) == [
        "warning gpu-missing"
    ]


def test_a_gpu_that_the_driver_has_dropped():
    result = judged(seen("hopper-with-the-proprietary-module", "0x3f00\t0x030200\tnvidia", "0x1db1\t0x030200\t"))
    assert verdict(result) == ["error gpu-missing"] and "cuda-drivers-580" in advice(result)


def test_fabric_manager_where_the_switches_cannot_be_seen():
    b200 = ("0x2bb5", "0x2901")
    assert verdict(judged(seen(HEALTHY, *b200))) == ["warning fabric-manager-mismatch"]
    absent = judged(seen(HEALTHY, *b200, "\nfabric\t", "\nunused\t"))
    assert absent.findings == () and "cannot be seen" in absent.unchecked[0]


def test_fabric_manager_that_was_upgraded_with_the_libraries_is_no_second_cause():
    switch = "pci\t0000:05:00.0\t0x22a3\t0x068000\t\nfabric\tversion\t570.148.08\nfabric\trunning\tno\nloader"
    assert verdict(judged(seen("driver-upgraded-and-not-rebooted", "loader", switch))) == [
        "error driver-library-mismatch"
    ]


@pytest.mark.parametrize("name", [NODE, "driver-libraries-upgraded-alone", "fabric-manager-of-another-driver"])
def test_no_damaged_line_breaks_the_rules(name):
    from_probe = [line for line in recording(name).partition("begin packages")[0].split("\n") if "\t" in line]
    for line in from_probe:
        for tail in ("", "\t", "\t\x1b\u0663", "\t0x"):
            facts = seen(name, line, line.rpartition("\t")[0] + tail)
            assert judged(facts).facts and on_node(seen(HEALTHY_CONTAINER), facts, 301).facts


@pytest.mark.parametrize("family", [("debian",), ("ubuntu",), ("rhel",)])
@pytest.mark.parametrize("version", [None, "615.71.09"])
def test_no_advice_installs_a_proprietary_driver_that_is_no_longer_made(family, version):
    commands = install_driver(Owner(seen(HEALTHY).driver_state, family), "proprietary", version)
    assert "open" in commands[-1] and "cuda-drivers" not in str(commands)


@pytest.mark.parametrize(
    ("family", "os", "version", "packages"),
    [
        ("debian", "Debian 13", "580.95", ["nvidia-open-580"]),
        ("debian", "Debian 13", "595.58", ["nvidia-driver-pinning-595", "nvidia-open"]),
        ("ubuntu", "Ubuntu 24.04", "595.58", ["nvidia-driver-595-open"]),
        ("rhel", "Rocky Linux 9.6", "595.58", ["nvidia-driver:595-open", "nvidia-open"]),
        ("rhel", "Rocky Linux 10.0", None, ["nvidia-open"]),
        ("fedora", "Fedora Linux 43", None, ["nvidia-open"]),
    ],
)
def test_the_drivers_packages_have_the_names_that_each_distribution_gives_them(family, os, version, packages):
    commands = install_driver(Owner(seen(HEALTHY).driver_state, (family,), os=os), "open", version)
    assert [command.split()[-1] for command in commands] == packages
