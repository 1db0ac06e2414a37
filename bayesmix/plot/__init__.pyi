from .studies import against_paper as against_paper
