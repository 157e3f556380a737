ansible_ssh_common_args: -o ProxyJump=first.example.com
