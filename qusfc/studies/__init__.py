"""Studies that consist of many learning trials: `learn`, sweeps, the paper's figures and the scaling study."""
