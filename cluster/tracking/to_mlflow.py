"""The MLflow tracker: an experiment per search name, at MLFLOW_TRACKING_URI or else locally."""

import os
import time

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from cluster.tracking.tracker import Row, TrackedRun

_MAX_METRICS_PER_REQUEST = 900  # a request may hold 1,000 values in all
_STATUSES = {"running": "RUNNING", "completed": "FINISHED", "stopped": "FINISHED"}


class Tracker:
    def __init__(self) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # by default, for 4 minutes
        self._client = MlflowClient()
        self._runs: dict[str, str] = {}  # MLflow's ids by ours

    def update(self, run: TrackedRun, rows: list[Row]) -> None:
        if run.id not in self._runs:
            self._runs[run.id] = self._get_or_create_run(run)
        run_id, now = self._runs[run.id], int(1000 * time.time())
        metrics = [Metric(k, v, now, examples) for examples, row in rows for k, v in row.items()]
        for first in range(0, len(metrics), _MAX_METRICS_PER_REQUEST):
            self._client.log_batch(run_id, metrics[first : first + _MAX_METRICS_PER_REQUEST])
        tags = [RunTag(f"qatune.{key}", value) for key, value in run.outcome().items()]
        self._client.log_batch(run_id, tags=tags)
        status = _STATUSES.get(run.trial.state, "FAILED" if run.trial.broken else "KILLED")
        if status == "RUNNING":
            self._client.update_run(run_id, status)
        else:
            self._client.set_terminated(run_id, status)

    def close(self) -> None:
        """Nothing is held open."""

    def _get_or_create_run(self, run: TrackedRun) -> str:
        known = self._client.get_experiment_by_name(run.search)
        experiment = known.experiment_id if known else self._client.create_experiment(run.search)
        for found in self._client.search_runs([experiment], f"tags.`qatune.id` = '{run.id}'"):
            return found.info.run_id
        tags = {"qatune.id": run.id, "qatune.search": run.group}
        made = self._client.create_run(experiment, tags=tags, run_name=run.name).info.run_id
        settings = [Param(key, str(value)) for key, value in run.trial.config.items()]
        self._client.log_batch(made, params=settings)
        return made
