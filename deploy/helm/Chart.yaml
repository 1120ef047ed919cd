apiVersion: v2
name: heeler
description: Heeler's collectors, one on each GPU node and one for the cluster, and its service.
type: application
version: 0.2.0
