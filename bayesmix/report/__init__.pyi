from .analysis import Analysis as Analysis
from .replication import write_replication as write_replication
from .robustness import write_robustness as write_robustness
from .writing import write as write
