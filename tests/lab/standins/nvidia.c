/* Stands in for NVIDIA's kernel module: its version, its files in /proc, and devices that hold it while they are open. */

#include <linux/fs.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

static const struct file_operations devices = {.owner = THIS_MODULE};

static int uvm_major;

static int show(struct seq_file *file, void *unused) {
    seq_puts(file, file->private);
    return 0;
}

static int __init load(void) {
    proc_mkdir("driver/nvidia", NULL);
    proc_mkdir("driver/nvidia/gpus", NULL);
    proc_create_single_data("driver/nvidia/version", 0444, NULL, show,
                            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  " VERSION "  Release Build\n");
    if (GPUS) {
        proc_mkdir("driver/nvidia/gpus/0000:01:00.0", NULL);
        proc_create_single_data("driver/nvidia/gpus/0000:01:00.0/information", 0444, NULL, show,
                                "Model: \t NVIDIA RTX PRO 6000\nGPU UUID: \t GPU-1\nBus Location: \t 0000:01:00.0\n");
    }
    uvm_major = register_chrdev(0, "nvidia-uvm", &devices);
    return register_chrdev(195, "nvidia", &devices);
}

static void __exit unload(void) {
    unregister_chrdev(uvm_major, "nvidia-uvm");
    unregister_chrdev(195, "nvidia");
    remove_proc_subtree("driver/nvidia", NULL);
}

module_init(load);
module_exit(unload);
MODULE_VERSION(VERSION);
MODULE_LICENSE("Dual MIT/GPL");
