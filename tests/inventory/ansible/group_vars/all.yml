ansible_port: 2222  # beats a group in the inventory file, and loses to one in this folder
