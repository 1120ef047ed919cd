"""The Kafka runtime: detection on faust-streaming, and each cluster's owner on aiokafka."""
