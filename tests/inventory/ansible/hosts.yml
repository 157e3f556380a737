---
all:
  hosts:
    lonely: {ansible_host: 192.0.2.9}
  vars:
    ansible_user: everyone
    unused: !vault |
      $ANSIBLE_VAULT;1.1;AES256
      3030
  children:
    gpu:
      vars: {ansible_user: parent, ansible_become: yes, ansible_port: 2200}
      children:
        inference:
          vars: {ansible_user: child, ansible_group_priority: 5}
          hosts:
            gpu[01:03]:
            gpu04:2204: {ansible_user: second}
        training:
training:
  vars:
    ansible_user: !unsafe trainer
    ansible_ssh_private_key_file: /keys/training
  hosts:
    gpu[08:12:2]:
    rack-[a:b]-[1:2]: {ansible_become: no}
    gpu03: {ansible_ssh_port: 2203, ansible_port: 1}
proxmox:
  hosts:
    pve1: {ansible_host: "2001:db8::1", fleetcuda_containers: [200, 201], fleetcuda_rack: r2}
    pve2.example.com:
