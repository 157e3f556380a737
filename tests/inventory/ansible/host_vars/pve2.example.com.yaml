ansible_user: root
