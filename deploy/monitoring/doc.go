// Package monitoring has no code. Its tests hold the alert rules, the dashboard
// and their docs to what a real daemon reports.
package monitoring
