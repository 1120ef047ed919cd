apiVersion: v2
name: heeler-collect
description: Heeler's collectors, one on each GPU node and one for the cluster.
type: application
version: 0.1.0
