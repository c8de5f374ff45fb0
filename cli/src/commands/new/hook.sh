#!/bin/sh
# What a SessionStart hook prints is added to the agent's context.
git status --short --branch 2>/dev/null | head -n 20
