apiVersion: v2
name: slotwise
description: A Redis-compatible cluster that forms and mends itself
type: application
version: 0.2.0
appVersion: "0.2.0"
# For the routers' preStop sleep.
kubeVersion: ">=1.30.0-0"
