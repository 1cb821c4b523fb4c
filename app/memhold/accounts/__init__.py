"""Who there is and what they hold: tenants, users, groups, grants, keys and the audit log."""
