apiVersion: v2
name: podnamed
description: podnamed as a shared DNS tier or on every node, its sidecar by label, and its monitoring
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [dns, sidecar, srv]
