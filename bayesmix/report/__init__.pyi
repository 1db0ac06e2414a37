from .replication import write_replication as write_replication
from .analysis import Analysis as Analysis
from .analysis import write as write
from .robustness import write_robustness as write_robustness
