apiVersion: v2
name: rotator
description: Delivers changed Secrets and ConfigMaps to exactly the pods that use them
type: application
version: 0.2.0
appVersion: devel
kubeVersion: ">=1.30.0-0"
