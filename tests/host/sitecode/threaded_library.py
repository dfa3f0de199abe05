import threading

threading.Thread(target=threading.Event().wait, name="feature flags", daemon=True).start()
