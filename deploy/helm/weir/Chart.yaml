apiVersion: v2
name: weir
description: weir's workers, three NATS brokers, and the rights to launch agents as pods
version: 0.1.0
appVersion: 0.1.0
