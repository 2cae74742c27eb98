extern "C" int tarn_plugin_version() { return 0; }
