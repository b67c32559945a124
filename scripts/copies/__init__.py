"""Long checks of backups, archives and followers."""
