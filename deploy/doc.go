// Package deploy holds no code. Its folder has what runs keyberg on
// Kubernetes, and its tests try those files on the real tools.
package deploy
