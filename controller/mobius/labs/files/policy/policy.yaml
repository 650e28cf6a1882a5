version: 1
acl:
  - {name: web, protocol: tcp, destination_port: 80, policy: floods}
policies:
  floods:
    custom: {action: syn_limit, most: 3}
    match: drop
