from .analysis import Analysis as Analysis
from .analysis import write as write
from .replication import write_replication as write_replication
from .robustness import write_robustness as write_robustness
