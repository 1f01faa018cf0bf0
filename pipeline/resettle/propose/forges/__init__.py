"""The little that resettle needs of GitHub, GitLab and Gitea."""
