"""The store on PostgreSQL, for one user or a team. It needs the extra `postgres`."""
