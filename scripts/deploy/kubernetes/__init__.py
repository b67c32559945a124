"""The Helm chart on a real control plane, with a stand-in for the kubelets."""
