"""What `mobius check` and `mobius trace` say about rules, policies and packets."""
