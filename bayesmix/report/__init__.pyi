from .replication import write_replication as write_replication
