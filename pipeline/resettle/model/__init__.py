"""A model of kube-scheduler over SQL's relations: where a pod can go, and where it would."""
