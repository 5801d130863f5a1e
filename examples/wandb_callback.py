"""Logs a run to Weights & Biases through a callback. It needs `pip install wandb`.

WANDB_MODE=offline python examples/wandb_callback.py
"""

import wandb

import seqbench

scenario = seqbench.make("Stream-Novel-Patterns-Small-v0", tasks=10)
with wandb.init(project="seqbench", name=scenario.id, config=scenario.settings) as logger:

    def log(update: seqbench.Update) -> None:
        logger.log(dict(update.values), step=update.trials)

    record = seqbench.run(scenario, "sequential", seed=1000, callbacks=[log])
    logger.summary["online_accuracy"] = seqbench.score(record)["online_accuracy"]
