"""Other firewalls' rules, as a policy file."""
